"""The 3D U-Net that estimates the fissures from the lungs' shape."""
