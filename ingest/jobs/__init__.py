"""Jobs: finding what a run lacks, having workers compute it, and committing their shards.

`ingest` takes a request through these modules, in this order:

    identity      which run is meant, and where its model's files are
    missing       what that run lacks, as a `Job`
    coordinator   holds the run's lock, and does the rest:
      plan        the job's items with their words, cut into shards
      batching    one shard as the arrays of a `Batch`
      workers     the model, in this process or on Ray (`cluster`)
      rows        a `Result` as rows of the warehouse's tables

`intervene` and `inspect` build their own jobs, and give them to the same coordinator. The rows of
the second come from `inspected_rows`. `add`, `derive`, `frequencies` and `responses` run no model.
"""
