"""`RCDMModel`, its subclasses, and the components that they hold."""
