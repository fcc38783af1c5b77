# Writes the bundled data sets from the installed R packages: Rscript data/export.R
sets <- list(airquality = airquality, cats = MASS::cats, mtcars = mtcars,
             Prestige = carData::Prestige, tvdoctor = faraway::tvdoctor, warpbreaks = warpbreaks)
for (name in names(sets)) {
  labelled <- name %in% c("mtcars", "Prestige", "tvdoctor")
  write.csv(sets[[name]], file.path("data", paste0(name, ".csv")), row.names = labelled)
}
