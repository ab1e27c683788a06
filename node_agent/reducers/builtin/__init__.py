"""The reducers that come with Rootward. `catalog` lists them."""
