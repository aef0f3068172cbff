-- One row is a form in the dataset $1, with how often its sentences have it as a word.
-- What stands between two spaces is a form too, since reading-time files have such words.
select form, count(*) filter (where is_word) as n
from (
    select form, true as is_word from tokens where dataset = $1
    union all
    select unnest(string_split(text, ' ')), false from sentences where dataset = $1
    union all
    select unnest([correct_form, wrong_form, controller_form] || string_split(coalesce(wrong_text, wrong_form), ' ')), false
    from items
    where dataset = $1
)
where form != ''
group by form
order by form
