"""Fine-tuning and whitening, from recordings with poses."""
