"""The fifteen tasks of Delétang et al. (2023), which are trained short and tested long."""
