"""`regress`: linear and logistic models, with or without random effects, from a formula.

A formula goes through these modules, in this order:

    tokens     cuts it into names, numbers and signs
    variables  reads a column, or a call of a listed function, and writes its SQL
    formula    reads the response, the fixed terms and the random terms
    relation   gives a relation's rows the columns of their items, sentences and runs
    rows       fetches the variables, and sets apart the studies that must not be pooled
    design     codes one study's terms as a matrix
    checks     refuses what has no estimate: collinear columns, separation, groups of one row
    fitting    has glmm fit the model, and `robust` gives errors by cluster where it is not mixed
    regress    the function itself, and its result
"""
