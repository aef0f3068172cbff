-- One row is one head's attention from one query of an item. `attention` has a row for each of its words.
create table agreebase_attention (
    run varchar not null, -- The run's name.
    item_id bigint not null, -- The item.
    query varchar not null, -- The piece that attends: prediction, target or wrong.
    layer integer not null, -- The head's block, from 1.
    head integer not null, -- Its number in the block, from 1.
    entropy float not null, -- Of its weights on the pieces, in bits.
    start_weight float, -- Its weight on the start token, if there is one.
    weights float[] not null, -- Its weight on each word of the sentence; null for one that it cannot see, or that has no piece.
    end_weight float -- Its weight on the token that closes a masked model's text.
);

-- One row is an item's margin as read from one layer. `lens` joins it to the item.
create table agreebase_lens (
    run varchar not null, -- The run's name.
    item_id bigint not null, -- The item.
    layer integer not null, -- 0 is the embeddings, and k the output of block k.
    margin double not null, -- The correct form's log-probability minus the wrong one's, word ends included.
    piece_margin double not null -- The same without the word ends.
);
