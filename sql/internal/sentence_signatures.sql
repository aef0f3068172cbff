-- One row is a sentence of a stored or a new version of a file, with checksums by which the two versions are matched.
with chosen as (
    select * from sentences where list_contains($file_ids::bigint[], file_id) or sentence_id >= $first
),

spelt as (
    select sentence_id, list((form, char_start, char_end) order by position) as words
    from tokens
    semi join chosen using (sentence_id)
    group by sentence_id
),

tested as (
    select
        sentence_id,
        list_sort(list(md5(to_json((target_position, target_end_position, wrong_form, wrong_text, needs_suffix))))) as targets,
        list_sort(list(md5(to_json((phenomenon, feature, value, controller_group, attractor_positions))))) as marks,
        list_sort(list(md5(to_json(extra)))) as extras
    from items
    semi join chosen using (sentence_id)
    group by sentence_id
)

select
    sentence_id as id, dataset, source_id, text,
    md5(to_json((text, words))) as as_read, -- All that a model is given of it.
    md5(to_json(targets)) as targets,
    md5(to_json(marks)) as marks,
    region_of_interest[1] as region_start,
    md5(to_json((extra, region_of_interest, extras))) as own_columns
from chosen
inner join spelt using (sentence_id)
left join tested using (sentence_id)
order by file_id, ordinal
