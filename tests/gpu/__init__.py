"""Whatever differs by device, in the form in which it runs. These need a GPU, or the stand-in: `-p stand_in`."""
