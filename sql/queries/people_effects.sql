-- Each main effect and interaction of a design in people, and whether the model shows it.
with signs as (
    select
        *,
        -- A higher rating goes with a lower surprisal, and a longer time with a lower margin.
        case
            when model_measure = 'error probability' then 1
            when (kind = 'time') = (model_measure = 'margin') then -1
            else 1
        end as alike,
        case when people_low > 0 then 1 when people_high < 0 then -1 else 0 end as of_people,
        case when model_low > 0 then 1 when model_high < 0 then -1 else 0 end as of_model
    from agreebase_people_terms
    where term != 'mean'
)

select
    run, dataset, phenomenon, feature, measure, model_measure, is_grammatical, from_target, word_number,
    term, level, reference, n, n_responses, n_participants, people, people_low, people_high, model, model_low, model_high,
    case
        when people_low is null or n_clusters < 2 then null
        when of_people = 0 and of_model = 0 then 'neither'
        when of_people = 0 then 'model only'
        when of_model = 0 then 'people only'
        when of_people * of_model = alike then 'both'
        else 'opposite'
    end as shown_by
from signs
order by dataset, phenomenon, feature, measure, run, is_grammatical desc, from_target, word_number, len(string_split(term, ':')), term, level
