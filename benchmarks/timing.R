# What R's workers share. job.py defines the format of a frame, and the budgets.

read_frame <- function(job, folder) {
  connection <- file(file.path(folder, "frame.bin"), "rb")
  on.exit(close(connection))
  frame <- list()
  for (column in job$columns) {
    values <- readBin(connection, "double", job$rows)
    frame[[column$name]] <- switch(column$type,
      float64 = replace(values, is.nan(values), NA),
      text = c(NA, unlist(column$levels))[values + 2],
      as.integer(values)
    )
  }
  as.data.frame(frame)
}

repeat_call <- function(call, budgets) {
  seconds <- c()
  repeat {
    start <- Sys.time()
    result <- call()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
    if (sum(seconds) >= budgets[[min(length(seconds), length(budgets))]]) break
    rm(result)
  }
  list(seconds = seconds, result = result)
}
