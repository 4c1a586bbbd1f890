# Prints the quickest time, and the log-likelihood, of castor's ARD fit with an equal root.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(castor))
tree <- read_tree(file = arguments[1])
table <- read.csv(arguments[2])
states <- table[match(tree$tip.label, table[[1]]), 2] + 1
times <- c()
while (length(times) < 3 || sum(times) < 2) {
  set.seed(1)
  start <- Sys.time()
  fit <- fit_mk(tree, 2, tip_states = states, rate_model = "ARD", root_prior = "flat")
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(min(times), format(fit$loglikelihood, digits = 12), "\n")
