"""tf.image, tf.audio and tf.signal."""

from .tracing import SEED, Table, c64, f32, i32, text, tf, u8

IMAGE, BATCH, BOXES, SCORES = f32(8, 8, 3), f32(None, 8, 8, 3), f32(None, 4), f32(None)

image = Table("tf.image", tf.image)
image.call("adjust_gamma flip_left_right flip_up_down hsv_to_rgb image_gradients "
           "per_image_standardization random_flip_left_right random_flip_up_down rgb_to_grayscale "
           "rgb_to_hsv rgb_to_yiq rgb_to_yuv rot90 sobel_edges total_variation transpose "
           "yiq_to_rgb yuv_to_rgb", BATCH)
image.call("adjust_brightness adjust_contrast adjust_hue adjust_saturation central_crop "
           "random_brightness random_hue", IMAGE, 0.3)
image.call("random_contrast random_saturation", IMAGE, 0.5, 1.5)
image.call("stateless_random_contrast stateless_random_saturation", IMAGE, 0.5, 1.5, SEED)
image.call("stateless_random_brightness stateless_random_hue", IMAGE, 0.3, SEED)
image.call("stateless_random_flip_left_right stateless_random_flip_up_down", IMAGE, SEED)
image.call("adjust_jpeg_quality", IMAGE, i32())
image.call("random_jpeg_quality", IMAGE, 50, 90)
image.call("stateless_random_jpeg_quality", IMAGE, 50, 90, SEED)
image.call("random_crop", IMAGE, [4, 4, 3])
image.call("stateless_random_crop", IMAGE, [4, 4, 3], SEED)
image.call("convert_image_dtype", IMAGE, tf.uint8, saturate=True)
image.call("grayscale_to_rgb", f32(8, 8, 1))
image.call("crop_to_bounding_box pad_to_bounding_box", BATCH, 0, 0, 8, 8)
image.call("resize_with_crop_or_pad resize_with_pad", f32(None, None, 3), 6, 9)
for method in "bilinear nearest bicubic area lanczos3 lanczos5 gaussian mitchellcubic".split():
    for antialias in (False, True):
        image.call("resize", BATCH, i32(2), method, antialias=antialias)
image.call("crop_and_resize", BATCH, BOXES, i32(None), [4, 4])
image.call("extract_glimpse", BATCH, [4, 4], f32(None, 2))
image.call("extract_patches", BATCH, [1, 2, 2, 1], [1, 2, 2, 1], [1] * 4, "SAME")
image.call("draw_bounding_boxes", BATCH, f32(None, 2, 4), f32(2, 3))
image.call("sample_distorted_bounding_box", i32(3), f32(1, None, 4))
image.call("stateless_sample_distorted_bounding_box", i32(3), f32(1, None, 4), SEED)
image.call("non_max_suppression non_max_suppression_padded non_max_suppression_with_scores",
           BOXES, SCORES, 3)
image.call("non_max_suppression_overlaps", f32(None, None), SCORES, 3)
image.call("combined_non_max_suppression", f32(1, 5, 1, 4), f32(1, 5, 2), 2, 3)
image.call("psnr ssim", f32(1, 16, 16, 1), f32(1, 16, 16, 1), 1.0)
image.call("ssim_multiscale", f32(1, 32, 32, 1), f32(1, 32, 32, 1), 1.0, (0.5, 0.5))
image.call("decode_bmp decode_gif decode_image decode_jpeg decode_png extract_jpeg_shape is_jpeg",
           text())
image.call("decode_and_crop_jpeg", text(), i32(4))
image.call("encode_jpeg encode_png", u8(8, 8, 3))
image.omit("generate_bounding_box_proposals", "TensorFlow runs it only on a GPU")
image.omit("ResizeMethod", "names of constants")

audio = Table("tf.audio", tf.audio)
audio.call("decode_wav", text())
audio.call("encode_wav", f32(None, 2), 8000)

signal = Table("tf.signal", tf.signal)
signal.call("fft fft2d fft3d ifft ifft2d ifft3d irfft irfft2d irfft3d fftshift ifftshift",
            c64(4, 4, 5))
signal.call("rfft rfft2d rfft3d inverse_mdct mfccs_from_log_mel_spectrograms", f32(4, 4, 8))
for kind in (1, 2, 3, 4):
    signal.call("dct idct", f32(2, 8), kind)
signal.call("hamming_window hann_window kaiser_bessel_derived_window kaiser_window vorbis_window",
            i32())
signal.call("frame stft", f32(2, None), 16, 8, pad_end=True)
signal.call("inverse_stft", c64(2, None, 9), 16, 8)
signal.use("inverse_stft_window_fn", lambda make: make(8)(16, tf.float32))
signal.call("linear_to_mel_weight_matrix")
signal.call("mdct overlap_and_add", f32(4, 32), 8)
signal.omit("fftnd ifftnd rfftnd irfftnd", "TensorFlow runs it only on a GPU")

TABLES = [image, audio, signal]
