# Print R's best time for a call, and its number. Each group's file has its `calls`, and may have
# fits to make `before` them, which are not timed.
source("benchmarks/timing.R")

shown <- function(x) {
  capture.output(print(x))
  x
}
summarised <- function(fit) {
  shown(summary(fit))
  fit
}

arguments <- setNames(as.list(commandArgs(trailingOnly = TRUE)), c("group", "name", "folder"))
before <- list()
source(sprintf("benchmarks/calls/%s.R", arguments$group))
if (arguments$name %in% names(calls)) {
  job <- jsonlite::read_json(file.path(arguments$folder, "job.json"))
  frame <- read_frame(job, arguments$folder)
  if (arguments$name %in% names(before)) frame <- before[[arguments$name]](frame)
  found <- repeat_call(function() calls[[arguments$name]](frame), job$budgets)
  cat(min(found$seconds), format(found$result, digits = 12))
}
