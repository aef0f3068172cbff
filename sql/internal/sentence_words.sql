-- One row is a word of the one sentence that there is, as it is written.
select position, form, in_region, n_pieces, surprisal, logp_end from word_scores where item_id is null order by position
