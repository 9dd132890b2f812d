# Write the bundled data sets to medmodels/datasets/data/<name>.csv, and one for the tests.
# Run from the repository root: Rscript tools/export_datasets.R

OUT <- file.path("medmodels", "datasets", "data")

SETS <- list(
  survival = c(
    "lung", "veteran", "ovarian", "pbc", "heart", "cgd", "nwtco", "kidney", "rats",
    "bladder2", "retinopathy", "colon", "flchain", "pbcseq"
  ),
  geepack = c("ohio", "respiratory", "dietox", "spruce"),
  lme4 = c(
    "sleepstudy", "cbpp", "Penicillin", "Pastes", "cake", "Dyestuff", "Dyestuff2", "VerbAgg",
    "toenail", "grouseticks"
  ),
  nlme = "Orthodont",
  datasets = c("Theoph", "Orange", "Loblolly", "Indometh"),
  MASS = c("birthwt", "quine", "Insurance"),
  coxme = "eortc",
  Epi = "testisDK",
  KMsurv = "bmt",
  robustbase = "epilepsy"
)

fetch <- function(package, name) {
  # survival stores several sets in one file, which data() cannot find by a set's name.
  if (package == "survival") {
    return(getExportedValue(package, name))
  }
  found <- new.env()
  data(list = name, package = package, envir = found)
  found[[name]]
}

# id restarts in each centre, so clustering on it would merge different patients.
add_subject <- function(frame) {
  patient <- paste(frame$center, frame$id)
  frame$subject <- match(patient, unique(patient))
  frame
}

one_row_per_visit <- function(wide) {
  counts <- as.matrix(wide[c("Y1", "Y2", "Y3", "Y4")])
  patient <- rep(seq_len(nrow(wide)), each = ncol(counts))
  data.frame(
    id = wide$ID[patient],
    visit = rep(seq_len(ncol(counts)), times = nrow(wide)),
    seizures = as.vector(t(counts)),
    trt = as.integer(wide$Trt[patient] == "progabide"),
    baseline = wide$Base[patient],
    age = wide$Age[patient]
  )
}

# write.csv stops at 15 digits, which does not identify every double.
as_text <- function(column) {
  text <- as.character(column)
  if (is.numeric(column)) {
    known <- which(!is.na(column))
    value <- as.double(column[known])
    short <- sprintf("%.15g", value)
    text[known] <- ifelse(as.double(short) == value, short, sprintf("%.17g", value))
  }
  text
}

write_set <- function(frame, name) {
  text <- data.frame(lapply(frame, as_text), check.names = FALSE)
  needs_quotes <- which(vapply(text, function(column) any(grepl('[,"]', column)), logical(1)))
  # Binary mode keeps the line endings the same on every platform.
  out <- file(file.path(OUT, paste0(tolower(name), ".csv")), "wb")
  on.exit(close(out))
  quote <- if (length(needs_quotes)) needs_quotes else FALSE
  write.csv(text, out, row.names = FALSE, na = "", quote = quote)
}

if (!dir.exists(OUT)) stop("run this script from the repository root")

for (package in names(SETS)) {
  for (name in SETS[[package]]) {
    frame <- fetch(package, name)
    frame <- switch(name,
      respiratory = add_subject(frame),
      epilepsy = one_row_per_visit(frame),
      frame
    )
    write_set(frame, name)
  }
}

# Too large to bundle.
ratings <- gzfile(file.path("tests", "reference", "data", "insteval.csv.gz"), "wb", compression = 9)
columns <- c("s", "d", "service", "dept", "y")
write.csv(fetch("lme4", "InstEval")[columns], ratings, row.names = FALSE, quote = FALSE)
close(ratings)
