# Writes the files that test_r_files.py reads. Run it in this folder: Rscript make.R
library(haven)

days <- c("2020-01-31", NA, "1931-12-25", "2020-07-01")
clock <- c("2020-01-31 00:30:15", NA, "1931-12-25 12:00:00", "2020-07-01 23:45:00")
x <- c(1, 2, 4, 9)

types <- data.frame(id = 1:4)
types$date <- as.Date(days)
types$idate <- data.table::as.IDate(days)
types$posixct <- as.POSIXct(clock, tz = "Europe/Paris")
types$posixlt <- strptime(clock, "%Y-%m-%d %H:%M:%S", tz = "America/New_York")
types$overflow <- as.POSIXlt(types$date)
types$overflow$mday <- types$overflow$mday + 40L
types$difftime <- types$date - as.Date("2020-01-01")
types$logical <- c(TRUE, NA, FALSE, TRUE)
types$ordered <- ordered(c("low", "high", NA, "-9"), c("low", "-9", "mid", "high"))
types$na_level <- addNA(factor(c("a", NA, "b", "a")))
types$deferred <- as.character(c(1.5, NA, 3, 0.1 + 0.2))
types$deferred_integer <- as.character(c(1L, NA, 3L, 40L))
types$long <- bit64::as.integer64(c("9007199254740993", NA, "1", "2"))
types$named <- c(a = 1, b = 2, c = NA, d = 4)
types$scaled <- scale(x)
types$poly <- poly(x, 2)
types$surv <- survival::Surv(x, c(1, 0, 0, 1))
types$letters <- matrix(letters[1:8], 4)
types$inner <- data.frame(a = x, b = as.Date(days))
types$singles <- list(1, NULL, 3L, NA)
types$listed_dates <- as.list(as.Date(days))
types$ragged <- list(1:2, 3, NULL, "a")
types$site <- labelled(c(3, 1, 2, tagged_na("a")), c(n = 1, s = 2, w = 3, gone = tagged_na("a")))
types$refused <- labelled(c(10, 12, 99, 11), c(refused = 99))
types$declared <- labelled_spss(c(5, 7, -3, 6), na_values = 7, na_range = c(-Inf, -1))
types$declared_text <- labelled_spss(c("a", "x", "b", "a"), c(none = "x"), na_values = "x")
saveRDS(types, "types.rds", compress = "xz")

visits <- data.table::data.table(id = 1:3, y = c(2.5, 1, 4))
model <- lm(y ~ id, visits)
double <- compiler::cmpfun(function(x) 2 * x)
save(visits, model, double, file = "workspace.RData", compress = "bzip2")

bad <- function(column) {
  frame <- data.frame(id = 1:2)
  frame$odd <- column
  frame
}
saveRDS(list(
  functions = bad(list(sum, max)),
  cube = bad(array(1:8, c(2, 2, 2))),
  period = bad(lubridate::years(1:2)),
  endless = bad(as.Date("2020-01-01") + c(0, Inf)),
  zone = bad(.POSIXct(c(0, 1), tz = "Nowhere/Land"))
), "unconvertible.rds")

# Unmarked bytes, as an old session on a Mac saved them, beside text that declares its encoding.
towns <- data.frame(id = 1:3)
towns$town <- c(rawToChar(as.raw(c(0x42, 0x8f))), iconv("B\u00e8", "UTF-8", "latin1"), "Be\u0300")
saveRDS(towns, "mac_roman.rds", version = 2)
