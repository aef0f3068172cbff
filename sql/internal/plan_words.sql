-- One row is a word of a chosen item, with some flags: whether each condition hides it, and what it shows.
select item_id, position, char_start, char_end{flags}
from item_tokens
where item_id between $first and $last and item_id in (select item_id from chosen)
