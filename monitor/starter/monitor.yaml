# Replace the examples with your own, then run `monitor check`. Paths are relative to this file.
# It holds no secrets: results go to the database at MONITOR_DATABASE_URL, or else to .monitor/ beside it.
models:
  my_model:
    model: model.json # the library's own file; save a scikit-learn model with skops
    # Without the file, leave out `model`, list `features` and name columns.prediction. `label` may be left out too.
    # If you retrain: model: "models/{version}.json", and name the column that gives it under columns.version.
    task: regression # regression, binary or multiclass
    columns: # features need no entry: they are the model's own, matched by name
      id: id
      timestamp: scored_at
      label: label
      # prediction: predicted # if you log it; for a binary model, the probability of its second class
    reference: # healthy days that the model was not trained on, both included; eight weeks or more
      start: 2025-01-01
      end: 2025-03-31

    # Without `source`, load traffic with `monitor ingest my_model FILE`.
    # source: {table: serving.cases, labels: serving.outcomes, url_env: WAREHOUSE_URL}   # or {files: lake/cases}

    # timezone: Europe/Berlin # where a day begins; UTC by default
    # labels_final_after_days: 7 # how late a label may come; 0 by default
    # segments: [site] # logged columns by which to tell rows apart, features or not
    # groups: {room: "room_*"} # columns that count as one feature
    # false_pages_per_year: 0.25 # for the whole model
