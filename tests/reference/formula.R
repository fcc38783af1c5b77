suppressMessages(library(car))
for (line in strsplit(readLines(file.path(folder, "formulas.txt")), "\t")) {
  frame <- get(line[1])
  m <- lm(as.formula(line[2]), frame)
  expect(line[2], coef(m))
  expect(paste("predict", line[2]), unname(predict(m, frame)[2:5]))
}
expect("by position", coef(lm(mpg ~ rank(hp) + seq_along(mpg) + ave(wt, cyl, am), mtcars)))
expect("contrasts", coef(lm(breaks ~ wool * tension, warpbreaks,
                            contrasts = list(wool = "contr.sum", tension = cbind(c(1, 2, 5))))))
expect("mgcv cr", unname(fitted(mgcv::gam(mpg ~ s(hp, bs = "cr", k = 5, fx = TRUE), data = mtcars))))

old <- y ~ x * z + offset(w) - 1
for (change in c(". ~ . - x + g:h + g", "log(.) ~ .", "~ . + 1", ". ~ (. + g)^2", ". ~ g:x - 1"))
  expect(paste("update", change), deparse(update(old, as.formula(change)), 500))
for (text in c("a%%2+b%/%3+a%in%b+a/b*c^d:e", "-a+!b&(c<d)", "x[1,]+x[['a']]+d$`a b`+a::b(x,k=2**3)",
               "f(1e5,100000L,1e-4,.001,123456789012,1e15,0.1234567890123456789,'a\"b',NA,0x10,1.50)"))
  expect(paste("deparse", text), deparse(str2lang(text), 500))
