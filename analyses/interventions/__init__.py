"""Experiments that change the forward pass, and score again.

To add one, write a module with a subclass of `Experiment`. This one hides all the words of one part
of speech at once:

    from agreebase.analyses.interventions.experiment import Experiment
    from agreebase.analyses.interventions.scoring import Description, Intervention
    from agreebase.analyses.needs import check_ability
    from agreebase.conditions import Condition
    from agreebase.ingest.scoring.batches import Treatment

    class Tags(Experiment):
        name = "tags"

        def check(self):
            return check_ability(self.run)

        def carry_out(self, scorer):
            interventions = []
            for tag in ("DET", "NOUN"):
                predicate = f"upos = '{tag}'"
                words = Condition(predicate, predicate)
                description = Description(method="tag", predicate=predicate)
                interventions.append(Intervention(Treatment(f"every {tag}"), words, description))
            scorer.score(self.shuffled_items()[: self.request.limit], interventions)

A condition that is named by its own predicate is not stored; one with another name joins the
table `conditions`. Then:

1. List the class in `registry.EXPERIMENTS`, and describe it in the docstring of `intervene`.
2. Add its name to `agreebase.requests.ExperimentName`. If it takes an option that not all
   experiments take, such as `layer`, name it in `OPTIONS_OF_EXPERIMENTS` there too.
"""
