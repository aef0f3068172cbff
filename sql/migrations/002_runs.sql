-- One row is a run: one model with one set of scoring settings.
create table runs (
    run varchar primary key, -- The run's name.
    model varchar not null, -- The model's name, or its folder.
    fingerprint varchar not null, -- The SHA-256 of the model's weights, configuration and tokenizer.
    dtype varchar not null, -- The precision of the matrix products: float32 or bfloat16.
    device varchar not null, -- Where the run started.
    architecture varchar not null, -- The model's type: llama, gpt2, ...
    n_layers integer not null, -- Its blocks. Layer 0 is the embeddings; the last is before any final norm.
    n_heads integer, -- Attention heads in a block.
    width integer not null, -- Dimensions of a word's vector.
    settings map(varchar, varchar) not null, -- How it was scored.
    versions map(varchar, varchar) not null, -- The versions of the packages that scored it.
    created_at timestamp not null default current_timestamp -- When the run started.
);

-- One row is a condition: a named set of hidden words.
create table conditions (
    condition varchar primary key, -- The condition's name.
    predicate varchar not null -- The SQL predicate over item_tokens that is true of the hidden words.
);

-- One row is an item's score in a run, under a condition. `predictions` joins it to the item.
create table scores (
    run varchar not null, -- The run's name.
    item_id bigint not null, -- The item scored.
    condition varchar not null, -- The mask applied; none for the plain score.
    n_hidden integer not null, -- How many words the mask hid.
    n_unknown integer not null, -- How many words before the target the model does not know.
    logp_correct double, -- The natural-log probability of the correct form's pieces.
    logp_wrong double, -- The natural-log probability of the wrong form's pieces.
    logp_end_correct double, -- The log-probability that the word ends after the correct form.
    logp_end_wrong double, -- The log-probability that the word ends after the wrong form.
    sentence_margin double -- For a pair under none: the good sentence's log-probability minus the bad one's.
);

-- One row is a committed shard: a unit of a job's work.
create table shards (
    shard_id bigint primary key, -- Unique in the warehouse.
    run varchar not null, -- The run that made it.
    name varchar not null -- Its folder's name in the store.
);

-- One row is an array of activations: one layer of one shard.
create table activation_files (
    shard_id bigint not null, -- The shard.
    run varchar not null, -- The run's name.
    layer integer not null, -- 0 is the embeddings, and k the output of block k.
    path varchar not null, -- The .npy file, relative to the database's folder.
    n_bytes bigint not null, -- Its size.
    sha256 varchar not null -- Its checksum.
);

-- One row is a word's place in the arrays of a shard.
create table activation_rows (
    shard_id bigint not null, -- The shard.
    sentence_id bigint not null, -- The word's sentence.
    position integer not null, -- The word's place in the sentence, from 1.
    row_index integer not null -- The word's row in the array, from 0.
);
