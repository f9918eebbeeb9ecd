"""From a lab's messages to inputs and markers, live or in a bag."""
