-- One row is a run's surprisal in the region of a single sentence, or of one of an item's two sentences.
(
    with regions as (
        select
            run, sentences.sentence_id, items.item_id,
            words.item_id is not null as is_wrong,
            if(
                bool_or(surprisal is null and n_pieces > 0) or count(*) < len(any_value(region_of_interest)),
                null,
                sum(surprisal)
            ) as surprisal
        from sentences
        left join items on sentences.sentence_id = items.sentence_id
        inner join agreebase_word_scores as words on sentences.sentence_id = words.sentence_id
        where (words.item_id is null or words.item_id = items.item_id) and if(
            region_of_interest is null,
            coalesce(token_position, target_position) between target_position and target_end_position,
            list_contains(region_of_interest, token_position)
        )
        group by run, sentences.sentence_id, items.item_id, is_wrong
    )

    select
        runs.run, runs.model, runs.family, runs.step, 'none' as condition,
        sentences.dataset, sentences.sentence_id, sentences.source_id, sentences.text,
        items.* exclude (dataset, sentence_id, source_id, extra),
        coalesce(items.extra, sentences.extra) as extra,
        case when is_wrong then 'ungrammatical' when items.item_id is not null then 'grammatical' end as grammaticality,
        is_wrong as agreebase_is_wrong,
        regions.surprisal as agreebase_surprisal
    from regions
    inner join runs on regions.run = runs.run
    inner join sentences on regions.sentence_id = sentences.sentence_id
    left join items on regions.item_id = items.item_id
)
