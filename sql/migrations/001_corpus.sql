-- One row is a migration that has been applied. The highest is the warehouse's format version.
create table migrations (
    version integer primary key, -- The number that the migration's file name starts with.
    name varchar not null, -- The migration's file name.
    applied_at timestamp not null default current_timestamp -- When it was applied.
);

-- One row is a counter of ids. Unlike a sequence it rolls back, and unlike a maximum it survives a removal.
create table counters (
    name varchar primary key, -- The id column that it feeds.
    next_id bigint not null -- The first id not yet given.
);
insert into counters values ('file_id', 1), ('sentence_id', 1), ('item_id', 1), ('shard_id', 1);

-- One row is a file in a dataset.
create table files (
    file_id bigint primary key, -- Unique in the warehouse.
    dataset varchar not null, -- The dataset's name.
    path varchar not null, -- The file's path, as it was given.
    sha256 varchar not null, -- The checksum of its bytes.
    format varchar not null, -- The format that it was read as.
    language varchar, -- Its language, as an ISO 639 code.
    parser varchar, -- The pipeline that tagged it, if the file did not come with tags.
    is_generated boolean not null, -- Whether `agreebase generate` wrote it.
    added_at timestamp not null default current_timestamp -- When it was added.
);

-- One row is a search of a file for one kind of item. It is what lets `add` repeat no work.
create table extractions (
    file_id bigint not null, -- The file searched.
    phenomenon varchar, -- The phenomenon sought, or null where the file names its own.
    feature varchar, -- The feature sought, or null where the file names its own.
    lexicon varchar, -- The checksum of the lexicon used, if any.
    command varchar not null -- The command that does it again.
);

-- One row is a sentence.
create table sentences (
    dataset varchar not null, -- The dataset's name.
    sentence_id bigint not null, -- Unique in the warehouse; never changes.
    source_id varchar not null, -- The file's own id for the sentence, else its number in the file, from 1.
    text varchar not null, -- The sentence as a model reads it, in NFC.
    file_id bigint not null, -- The file that it came from.
    ordinal bigint not null -- Its place in that file, from 1.
);

-- One row is a word of a sentence.
create table tokens (
    dataset varchar not null, -- The dataset's name.
    sentence_id bigint not null, -- The word's sentence.
    position integer not null, -- The word's place in the sentence, from 1.
    form varchar not null, -- The word. A contraction such as du is two words where the source splits it.
    lemma varchar, -- Its dictionary form.
    upos varchar, -- Its Universal Dependencies part of speech.
    number varchar, -- Its Number feature: Sing, Plur, ...
    gender varchar, -- Its Gender feature: Masc, Fem, ...
    feats varchar, -- All its features, as in CoNLL-U.
    head integer, -- The position of its head; 0 for the root.
    deprel varchar, -- Its relation to its head.
    char_start integer not null, -- Where it starts in the text, from 0. A contraction's words share one span.
    char_end integer not null -- Where it ends in the text, exclusive.
);

-- One row is an item: one agreement in one sentence, with a correct and a wrong form.
create table items (
    dataset varchar not null, -- The dataset's name.
    item_id bigint not null, -- Unique in the warehouse; never changes.
    sentence_id bigint not null, -- The item's sentence.
    source_id varchar not null, -- The source's id for that sentence.
    phenomenon varchar, -- The construction: object-participle, subject-verb, ...
    feature varchar, -- The feature tested: number, gender, ...
    value varchar, -- The correct value of the feature, as in UD: Sing, Plur, Masc, ...
    controller_position integer, -- The word that the target agrees with.
    relativizer_position integer, -- The relativizer (que), where the construction has one.
    auxiliary_position integer, -- The target's auxiliary, where it has one.
    target_position integer, -- The agreeing word; null for a pair with no single target.
    target_end_position integer, -- The target's last word: target_position unless it is several words.
    correct_form varchar, -- The target as the text has it.
    wrong_form varchar, -- The target with the wrong value.
    wrong_text varchar, -- The whole wrong sentence, for a pair. Pairs are also scored as sentences.
    n_attractors integer, -- Nouns between controller and target that are marked with another value.
    distance integer, -- The target's position minus the controller's.
    pattern varchar, -- The parts of speech from controller to target, joined by spaces.
    guess_first_noun varchar, -- The value of the sentence's first noun.
    guess_closest_noun varchar, -- The value of the closest noun before the target.
    guess_closest_word varchar, -- The value of the closest marked word before the target.
    guess_majority varchar, -- The commonest value before the target; a tie goes to the closest.
    guess_noun_before_que varchar, -- The value of the noun before the closest que.
    n_heuristics integer, -- How many of the five guesses are right; null unless all five are known.
    controller_group integer[], -- The positions of the controller and its determiners and modifiers.
    attractor_positions integer[], -- The positions of the attractors; null where they are not known.
    random_order integer[], -- The positions that mask_others hides, in a stable random order.
    extra map(varchar, varchar) -- The source's own columns, as text: extra['UID'].
);

-- One row is something left out, with the reason.
create table skipped (
    dataset varchar not null, -- The dataset's name.
    run varchar, -- The run that left it out; null if it was left out when the file was added.
    condition varchar, -- The condition that gave no row; null if the whole item was left out.
    source_id varchar, -- The source's id for the sentence.
    reason varchar not null, -- Why, in words that are the same for all like cases.
    detail varchar, -- What is particular to this case.
    phenomenon varchar, -- The phenomenon sought.
    feature varchar, -- The feature sought.
    file_id bigint, -- The file, for what was left out when it was added.
    item_id bigint, -- The item, for what a run left out.
    experiment varchar -- The intervention that left it out; activations for words that have no vector; else null.
);
