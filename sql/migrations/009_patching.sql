alter table items add column twin_id bigint;
comment on column items.twin_id is 'The item that differs from this one only in the controller''s value and the words that agree with it.';

alter table intervention_scores add column donor_id bigint;
alter table intervention_scores add column donor_kind varchar;
alter table intervention_scores add column donor_margin double;
comment on column intervention_scores.donor_id is 'For patch and direction: the item whose states were taken.';
comment on column intervention_scores.donor_kind is 'What the item''s donor of the other value is: twin, or natural. Its controls have the same kind.';
comment on column intervention_scores.donor_margin is 'The margin of the item''s two forms after the context of its donor of the other value.';

alter table intervention_scores add column probe_before double;
alter table intervention_scores add column probe_after double;
alter table intervention_scores add column probe_after_low double;
alter table intervention_scores add column probe_after_high double;
alter table intervention_scores add column probe_chance double;
alter table intervention_scores add column n_probed integer;
comment on column intervention_scores.probe_before is 'For erase: the balanced accuracy of a fresh probe, cross-validated among held-out words.';
comment on column intervention_scores.probe_after is 'The same, once those words have been changed.';
comment on column intervention_scores.probe_after_low is 'The lower end of its 95% interval.';
comment on column intervention_scores.probe_after_high is 'The upper end of its 95% interval.';
comment on column intervention_scores.probe_chance is 'What that probe would score by chance.';
comment on column intervention_scores.n_probed is 'How many held-out words it had.';

comment on column intervention_scores.experiment is 'words, layers, heads, erase, patch or direction.';
comment on column intervention_scores.method is 'What was done, within its experiment: see the manual''s page on method.';
comment on column intervention_scores.position is 'For words and patch: the one word hidden or patched.';
comment on column intervention_scores.first_layer is 'The first block masked, from 1; or the layer whose states were changed.';
comment on column intervention_scores.last_layer is 'The last block masked; or the layer whose states were changed.';
comment on column intervention_scores.predicate is 'The SQL predicate over item_tokens that chose the words changed.';
comment on column intervention_scores.n_dimensions is 'How many directions or dimensions were removed or swapped.';

-- One row is a direction that was fitted for `intervene direction`.
create table agreebase_directions (
    run varchar not null, -- The run's name.
    dataset varchar not null, -- The dataset that it was fitted on.
    intervention varchar not null, -- Its name in `interventions`.
    direction float[] not null -- A vector of length 1, in the space of the layer's states.
);
