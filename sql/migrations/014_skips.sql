-- `skipped` is now a view. Opening an older warehouse runs this file, and then moves each run's skips under masks
-- into the two new tables, as a job does when it commits.
alter table skipped rename to agreebase_skips;
comment on table agreebase_skips is 'One row is something left out, but not by a mask. `skipped` has all that was left out.';

-- One row is a reason why an item cannot take some masks. It is stored once, however many masks and runs it holds for.
create table agreebase_item_skips (
    skip_id bigint not null, -- Unique in the table. Items that are skipped together get consecutive ids.
    item_id bigint not null, -- The item.
    reason varchar not null -- Why, in words that are the same for all like cases.
);

-- One row is a range of `agreebase_item_skips`, all of which a run has met under one mask.
create table agreebase_skip_ranges (
    run varchar not null, -- The run's name.
    dataset varchar not null, -- The dataset of the range's items.
    condition varchar not null, -- The mask.
    first_skip_id bigint not null, -- The range's first row.
    last_skip_id bigint not null -- Its last row.
);
