"""One page that can be handed to a committee."""
