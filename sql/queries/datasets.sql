-- What each dataset holds: its sentences, and its items of each phenomenon and feature.
with sources as (
    select
        dataset,
        count(*) as n_files,
        string_agg(distinct format, ', ' order by format) as format,
        string_agg(distinct language, ', ' order by language) as language,
        bool_or(is_generated) as is_generated
    from files
    group by dataset
),

sentence_counts as (
    select dataset, count(*) as n_sentences from sentences group by dataset
),

item_counts as (
    select dataset, phenomenon, feature, count(*) as n_items from items group by all
)

select
    dataset, n_files, format, language, is_generated,
    coalesce(n_sentences, 0) as n_sentences,
    phenomenon, feature,
    coalesce(n_items, 0) as n_items
from sources
left join sentence_counts using (dataset)
left join item_counts using (dataset)
order by dataset, phenomenon, feature
