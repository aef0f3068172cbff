"""Study files: one TOML file that makes a study's results, tables and figures again.

| module | job |
|---|---|
| `file` | Reads and writes the file. Its steps are requests, so it knows none of their options. |
| `places` | Finds and checks what a study reads, and keeps what it writes within its folder. |
| `running` | `run`. |
| `strays` | Finds results in the warehouse that the file does not declare. |
| `published` | Sets our values beside published ones. |
| `people` | Tells which files and tables hold participants' own rows. |
| `export` | `export_study`. |
"""
