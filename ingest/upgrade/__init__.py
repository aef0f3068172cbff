"""All that looks at what an earlier release stored.

Opening a warehouse calls `review.bring_up_to_date`, which has two steps.

1. `migration` brings the schema to today's format, in one transaction. `stored_jobs` and
   `stored_runs` convert what SQL alone cannot.
2. `files` and `runs` check whether a later correction would change what was read or scored. What it
   would change is marked as outdated, and `outdated` says how to make it again.
   `files_of_format_10` and `tokenizers` have some of those checks.
"""
