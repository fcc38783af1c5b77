# Regenerates the expected values of the tests from real R:
#
#     Rscript tests/reference/generate.R            every script in this folder
#     Rscript tests/reference/generate.R core       only core.R
#
# A script calls expect(key, value); its values go to the JSON file of the same name.
suppressMessages({ library(splines); library(jsonlite) })
options(warn = -1, useFancyQuotes = FALSE, width = 80)
icuSetCollate(locale = "root")
folder <- dirname(sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE)))

# The same frames as tests/support.py gives.
cats <- MASS::cats
Prestige <- carData::Prestige
tvdoctor <- faraway::tvdoctor
d <- data.frame(y = c(3.1, 4.8, 4.2, 7.9, 6.5, 9.4, 8.1, 12.6), x = 1:8,
                z = c(2, 7, 1, 8, 2, 8, 1, 9), w = c(1, 2, 1, 3, 2, 1, 4, 2),
                g = rep_len(c("a", "b", "c"), 8), h = rep_len(c("u", "u", "v", "v"), 8))

shown <- function(x, ...) paste(capture.output(print(x, ...)), collapse = "\n")

describe <- function(x) {
  if (is.character(x)) return(list(text = paste(x, collapse = "\n")))
  if (is.data.frame(x)) x <- as.matrix(as.data.frame(x))
  if (!is.matrix(x)) return(list(values = I(as.numeric(x)), rows = I(as.character(names(x)))))
  list(values = matrix(as.numeric(x), nrow(x)),
       rows = I(as.character(rownames(x))), columns = I(as.character(colnames(x))))
}

topics <- commandArgs(TRUE)
if (!length(topics)) topics <- setdiff(sub("\\.R$", "", list.files(folder, "\\.R$")), "generate")
for (topic in topics) {
  .lines <- character()
  expect <- function(key, value) {
    entry <- toJSON(describe(value), auto_unbox = TRUE, digits = I(13), na = "string")
    .lines[[key]] <<- paste0(toJSON(unbox(key)), ": ", entry)
  }
  # In the global environment, because step(), update() and car look data up again by name.
  source(file.path(folder, paste0(topic, ".R")))
  writeLines(c("{", paste(.lines, collapse = ",\n"), "}"), file.path(folder, paste0(topic, ".json")))
}
