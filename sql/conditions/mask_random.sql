-- A control: hides two of the words that mask_others hides, or as many as there are.
region = 'context' and random_rank <= 2
