# Time cv.glmnet for peers.py, in a loop over the targets and the values of alpha.
# Usage: glmnet.R DIRECTORY WORKER_COUNT MAX_REPEATS BUDGET_SECONDS SINGLE_CALL_SECONDS
# The last three are fields of timing.Timer. DIRECTORY holds one file of doubles for each input,
# and receives the outputs.
suppressMessages(library(glmnet))
args <- commandArgs(trailingOnly = TRUE)
setwd(args[1])
worker_count <- as.numeric(args[2])
max_repeats <- as.numeric(args[3])
budget_seconds <- as.numeric(args[4])
single_call_seconds <- as.numeric(args[5])
if (worker_count > 1) doParallel::registerDoParallel(cores = worker_count)

read_doubles <- function(file) readBin(file, "double", file.size(file) / 8)
read_flag <- function(file) read_doubles(file) == 1

fold_labels <- read_doubles("fold_labels") + 1
lambdas <- read_doubles("lambdas")
l1_ratios <- read_doubles("l1_ratios")
Y <- matrix(read_doubles("y"), nrow = length(fold_labels), byrow = TRUE)
if (file.exists("X")) {
  X <- matrix(read_doubles("X"), nrow = nrow(Y), byrow = TRUE)
} else {
  triplets <- matrix(read_doubles("triplets"), nrow = 3)
  shape <- c(nrow(Y), read_doubles("column_count"))
  X <- Matrix::sparseMatrix(triplets[1, ], triplets[2, ], x = triplets[3, ], dims = shape)
}
cv_options <- list(
  x = quote(X), lambda = lambdas, foldid = fold_labels, parallel = worker_count > 1,
  standardize = read_flag("standardize"), relax = read_flag("relax")
)
if (file.exists("penalty_factors")) cv_options$penalty.factor <- read_doubles("penalty_factors")
if (read_flag("nonnegative")) cv_options$lower.limits <- 0
if (read_flag("tight_tolerance")) cv_options$thresh <- 1e-14

# These two assign the globals `cv` and `errors`, which are written out at the end.
compute_min_error <- function(alpha, y) {
  cv <<- do.call("cv.glmnet", c(cv_options, list(y = quote(y), alpha = alpha)))
  min(if (cv_options$relax) sapply(cv$relaxed$statlist, function(s) min(s$cvm)) else cv$cvm)
}
time_cross_validation <- function() {
  start <- Sys.time()
  errors <<- apply(Y, 2, function(y) min(sapply(l1_ratios, compute_min_error, y = y)))
  as.numeric(Sys.time() - start, units = "secs")
}

has_proc_status <- file.exists("/proc/self/status")
read_memory_mb <- function(field) {
  if (!has_proc_status) return(NaN)
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}
report_progress <- function(message) {
  cat(message, "\n")
  flush(stdout())
}

invisible(gc())
if (has_proc_status) cat("5", file = "/proc/self/clear_refs") # resets the peak memory
baseline_mb <- read_memory_mb("VmRSS")
report_progress("started")
first_seconds <- time_cross_validation()
report_progress("finished")
peak_mb <- read_memory_mb("VmHWM")
durations <- c()
while (first_seconds <= single_call_seconds && length(durations) < max_repeats &&
  sum(durations) < budget_seconds) {
  durations <- c(durations, time_cross_validation())
}
warm_seconds <- if (length(durations) > 0) median(durations) else first_seconds
writeBin(c(first_seconds, warm_seconds, peak_mb - baseline_mb, peak_mb), "measurements")
writeBin(errors, "errors")
writeBin(as.vector(as.matrix(predict.glmnet(cv$glmnet.fit, s = lambdas, type = "coef"))), "path")
