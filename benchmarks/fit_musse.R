# Prints the time, and the estimates, of castor's BiSSE fit from one start.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(castor))
tree <- read_tree(file = arguments[1])
table <- read.table(arguments[2])
states <- table[match(tree$tip.label, table[[1]]), 2] + 1
set.seed(1)
start <- Sys.time()
fit <- fit_musse(tree, Nstates = 2, tip_pstates = states, root_prior = "flat", verbose = FALSE)
cat(as.numeric(Sys.time() - start, units = "secs"), "s:", signif(unlist(fit$parameters), 4), "\n")
