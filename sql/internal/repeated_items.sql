-- One row is a new file of a benchmark that repeats items of its dataset, with the earlier file that has most of them.
with keyed as (
    select
        items.dataset, file_id, item_id,
        md5_number((text, target_position, wrong_form, wrong_text, phenomenon, feature)::varchar) as key
    from items
    inner join sentences using (sentence_id)
    where not is_repeat and items.dataset in (select dataset from files group by dataset having count(*) > 1)
        and items.dataset in (select dataset from items where item_id >= $first)
),

originals as (
    select dataset, key, arg_min(file_id, item_id) as other_id from keyed group by all
),

repeats as (
    select file_id, count(*) as n, mode(other_id) as other_id
    from keyed
    inner join originals using (dataset, key)
    where item_id >= $first and file_id != other_id
    group by file_id
)

select repeats.file_id, n, path from repeats inner join files on files.file_id = other_id
