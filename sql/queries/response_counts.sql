-- The responses that each dataset has, by measure and by what they are to.
select
    dataset, measure,
    case
        when sentence_id is null then 'cells'
        when word_number is not null then 'words'
        when item_id is not null and is_grammatical is null then 'items'
        else 'sentences'
    end as given_to,
    count(*) as n_rows,
    case when count(n) = count(*) then sum(n)::bigint end as n_responses,
    nullif(count(distinct participant), 0) as n_participants
from agreebase_responses
group by all
order by all
