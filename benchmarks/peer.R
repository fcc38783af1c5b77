# Times the R sides of one case for harness.py, by the same rules: Rscript peer.R FOLDER
suppressMessages(library(splines))
options(warn = -1)
.folder <- commandArgs(TRUE)
.job <- jsonlite::fromJSON(file.path(.folder, "job.json"), simplifyVector = FALSE)

d <- list2DF(setNames(lapply(.job$columns, function(column) {
  values <- readBin(column$path, "double", .job$rows)
  values[is.nan(values)] <- NA
  levels <- unlist(column$levels)
  switch(column$kind, numeric = values, integer = as.integer(values),
         text = levels[values], factor = factor(levels[values], levels))
}), sapply(.job$columns, `[[`, "name")))

# A list of 100,000 levels would slow every garbage collection.
.job$columns <- NULL
invisible(gc())

.time_side <- function(side) {
  setup <- parse(text = side$setup)
  code <- parse(text = side$code)
  times <- numeric()
  deadline <- as.numeric(Sys.time()) + .job$deadline
  repeat {
    out <<- NULL
    eval(setup, globalenv())
    start <- unclass(Sys.time())
    out <<- eval(code, globalenv())
    end <- unclass(Sys.time())
    times <- c(times, end - start)
    # The first call loads packages. One that takes ten seconds is not worth repeating.
    timed <- if (times[1] > 10) times else times[-1]
    enough <- length(timed) >= 3 && sum(timed) >= .job$budget
    if (length(timed) && (enough || end > deadline || length(timed) >= .job$calls)) break
  }
  c(median(timed), as.numeric(as.matrix(eval(parse(text = side$answer), globalenv()))))
}

for (.i in seq_along(.job$sides))
  writeBin(suppressMessages(.time_side(.job$sides[[.i]])), file.path(.folder, paste0("result", .i, ".bin")))
