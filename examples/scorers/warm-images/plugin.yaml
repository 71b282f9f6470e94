name: warm-images
lang: js
