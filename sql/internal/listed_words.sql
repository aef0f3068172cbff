-- One row is an item in a run, with each word's surprisal, or the effect of hiding it. A word that has none is left out.
select 'surprisal' as shade, run, items.item_id, list(position) as positions, list(round(surprisal, 1)) as figures
from agreebase_word_scores as words
inner join items on words.sentence_id = items.sentence_id
where words.item_id is null and surprisal is not null and list_contains($runs::varchar[], run)
    and items.item_id in (select unnest($ids::bigint[]))
group by all
union all
select 'effect', run, item_id, list(position), list(round(effect, 2))
from interventions
where experiment = 'words' and list_contains($runs::varchar[], run) and item_id in (select unnest($ids::bigint[]))
group by all
