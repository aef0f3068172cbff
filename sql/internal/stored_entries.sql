-- A file's sentences in order, each with its words' annotations and its first item.
with of_file as (select * from sentences where file_id = $file_id),

words as (
    select sentence_id, list([upos, feats, deprel] order by position) as annotations
    from tokens
    semi join of_file using (sentence_id)
    group by sentence_id
)

select distinct on (ordinal) text, annotations, wrong_text, target_position, phenomenon, feature, n_attractors
from of_file
inner join words using (sentence_id)
left join items using (sentence_id)
order by ordinal, item_id
