"""People's responses, from a table to the warehouse. `jobs/responses.py` runs these steps.

columns     the roles of a table's columns, as the user gives them or its header shows
measures    what a column of responses measures, and the number in one of its cells
stimuli     a dataset's stimuli, and which of them a row is about
words       the words of a text as people saw them, among the words that a model scores
table       a table's rows as responses, and what gave none
storing     those responses into the warehouse
"""
