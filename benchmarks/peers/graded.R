# Fit a graded response model to the answers in a CSV file.
# Write a line for each item and answer: the two, the answer's chance at each level of the trait, and the
# item's information at each. The levels are read from a second file.
files <- commandArgs(trailingOnly = TRUE)
answers <- read.csv(files[1], header = FALSE, na.strings = "nan")
trait <- as.matrix(read.csv(files[2], header = FALSE))
model <- mirt::mirt(answers, 1, itemtype = "graded", verbose = FALSE)
lines <- lapply(seq_along(answers), function(index) {
  item <- mirt::extract.item(model, index)
  chances <- t(mirt::probtrace(item, trait))
  information <- matrix(mirt::iteminfo(item, trait), nrow(chances), nrow(trait), byrow = TRUE)
  cbind(index - 1, sort(unique(answers[[index]])), chances, information)
})
write.table(do.call(rbind, lines), files[3], sep = ",", row.names = FALSE, col.names = FALSE)
