-- People's mean in each cell of a design, beside the model's: errors beside its probability of an error, and times and ratings beside its surprisal.
select
    run, dataset, phenomenon, feature, measure, model_measure, is_grammatical, from_target, word_number,
    nullif(level, '') as cell,
    n, n_responses, n_participants, people, people_low, people_high, model, model_low, model_high
from agreebase_people_terms
where term = 'mean'
order by dataset, phenomenon, feature, measure, run, is_grammatical desc, from_target, word_number, level
