alter table items add column source_item_id bigint;
alter table items add column is_mirrored boolean;
comment on column items.source_item_id is 'In a dataset that `derive` made: the item that this one was made from.';
comment on column items.is_mirrored is 'Whether `derive mirror` flipped its controller''s value. Its file''s own columns then describe its twin.';
comment on column items.cluster_id is 'The unit of independence: its frame, else its pair of twins, else its sentence''s text. A derived item has its source''s.';
comment on column agreebase_skips.item_id is 'The item, for what a run left out; the source''s item, for what `derive` left out.';
update items set is_mirrored = false;

-- One row is a call of `derive` that made a dataset, or added to it.
create table agreebase_derivations (
    job_id bigint not null, -- Its place among the warehouse's jobs.
    dataset varchar not null, -- The dataset that it made.
    source varchar not null, -- The dataset that it was made from.
    kind varchar not null, -- mirror, nonce, permuted or targets.
    request varchar not null, -- What was asked, as JSON.
    lexicon varchar -- The checksums of its lexicons, if it had any.
);
