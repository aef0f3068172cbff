"""Experiments that change the forward pass, and score again.

To add one:

1. Write a module with a subclass of `experiment.Experiment`. `attention.Words` is the smallest.
2. List that class in `registry.EXPERIMENTS`.
3. Add its name to `agreebase.requests.ExperimentName`. If it takes an option that not all
   experiments take, such as `layer`, name it in `OPTIONS_OF_EXPERIMENTS` there too.
"""
