"""The tasks of Gers, Schmidhuber, Cummins and Schraudolph, from 2000 to 2002."""
