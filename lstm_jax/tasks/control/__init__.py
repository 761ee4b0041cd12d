"""Tasks that give rewards for actions, and no targets."""
