-- Gives the items from the id $first on the columns that follow from their words: tags, intervening nouns, the nearest attractor.
update items set
    target_upos = described.target_upos,
    controller_upos = described.controller_upos,
    n_interveners = described.n_interveners,
    attractor_position = described.attractor.position,
    attractor_form = described.attractor.form,
    attractor_upos = described.attractor.upos,
    attractor_deprel = described.attractor.deprel,
    attractor_distance = items.target_position - described.attractor.position
from (
    select
        item_id,
        max(upos) filter (where position = target_position) as target_upos,
        max(upos) filter (where role = 'controller') as controller_upos,
        case when count(is_between) > 0 and count(*) filter (where is_between and upos is null) = 0
            then count(*) filter (where is_between and upos in ('NOUN', 'PROPN'))
        end as n_interveners,
        arg_min(struct_pack(position, form, upos, deprel), abs(position - target_position))
            filter (where is_attractor) as attractor
    from (
        select
            item_tokens.*,
            target_position,
            -- Null unless both the controller and the target are known.
            from_controller * (position - target_position) < 0 and position not between target_position and target_end_position
                as is_between
        from item_tokens
        inner join items using (item_id)
        where item_id >= $first and target_position is not null
    )
    group by item_id
) as described
where items.item_id = described.item_id
