"""The paper's model, in units and timesteps. See docs/model.md."""
