# Writes the bundled data sets from the installed R packages: Rscript data/export.R
data(CigarettesSW, Fatalities, package = "AER")
by_year <- function(d) transform(d, year = as.integer(as.character(year)))
traffic <- c("state", "year", "fatal", "pop", "beertax", "unemp", "income", "drinkage", "jail")
sets <- list(airquality = airquality, cats = MASS::cats, CigarettesSW = by_year(CigarettesSW),
             DNase = as.data.frame(DNase),
             Fatalities = by_year(Fatalities[traffic]), iris = iris, mtcars = mtcars, npk = npk,
             oats = MASS::oats, OBrienKaiserLong = carData::OBrienKaiserLong,
             Prestige = carData::Prestige, ToothGrowth = ToothGrowth,
             tvdoctor = faraway::tvdoctor, warpbreaks = warpbreaks)
for (name in names(sets)) {
  labelled <- name %in% c("mtcars", "Prestige", "tvdoctor")
  write.csv(sets[[name]], file.path("data", paste0(name, ".csv")), row.names = labelled)
}
