alter table intervention_scores add column component varchar;
alter table intervention_scores add column unit integer;
alter table intervention_scores add column n_units integer;
comment on column intervention_scores.component is 'For a patch inside the blocks: attention, mlp, head, neuron or mlp-dimension.';
comment on column intervention_scores.unit is 'For one neuron, or one dimension of an MLP''s output: its index, from 0.';
comment on column intervention_scores.n_units is 'For a set of heads, neurons or dimensions that are patched together: its size.';

-- One row is a unit's attribution at one role, on a study's training items. `attributions` ranks them.
create table agreebase_attributions (
    run varchar not null, -- The run's name.
    dataset varchar not null, -- The dataset's name.
    phenomenon varchar, -- The items' phenomenon.
    feature varchar, -- Their feature.
    component varchar not null, -- head, neuron or mlp-dimension.
    role varchar not null, -- The role of the word, or the predicate that chose the words.
    fit varchar not null, -- A checksum of the training items and their donors.
    donor_kind varchar not null, -- twin, or natural.
    n integer not null, -- How many training items it rests on.
    layer integer not null, -- The unit's block, from 1.
    unit_index integer not null, -- Its place in the block, from 0, also for a head.
    estimate double not null -- The estimated change of the margin, in nats, with the values weighed equally.
);
