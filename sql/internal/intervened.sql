-- One row is an item under an intervention, with the columns by which `slice` can group their effects.
(
    select
        run, model, family, step, text, items.*,
        experiment, method, is_control, condition, first_layer, last_layer, head, heads, component, unit, n_units, donor_kind,
        slot as role, position, from_target, baseline_margin, effect
    from agreebase_placed_interventions as placed
    inner join runs using (run)
    inner join items on placed.item_id = items.item_id
    inner join sentences on items.sentence_id = sentences.sentence_id
)
